"""What Nerfstudio's viewer needs to show a splat well."""
