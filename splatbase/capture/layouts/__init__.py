"""One module for each way of laying out photos and poses. Each gives a `Listing`."""
