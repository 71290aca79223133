!!python/object:crossgrad_ns.config.CrossGradConfig
_target: !!python/name:splatbase.host.trainer.SplatTrainer ''
data: &id004 !!python/object/apply:pathlib.PosixPath
- photos
experiment_name: runs
format_version: 1
gradient_accumulation_steps: {}
load_checkpoint: null
load_config: null
load_dir: null
load_scheduler: true
load_step: null
log_gradients: false
logging: !!python/object:nerfstudio.configs.base_config.LoggingConfig
  local_writer: !!python/object:nerfstudio.configs.base_config.LocalWriterConfig
    _target: !!python/name:nerfstudio.utils.writer.LocalWriter ''
    enable: true
    max_log_size: 3
    stats_to_track: !!python/tuple
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Train Iter (time)
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Train Rays / Sec
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Test PSNR
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Vis Rays / Sec
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Test Rays / Sec
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - ETA (time)
  max_buffer_size: 20
  profiler: none
  relative_log_dir: !!python/object/apply:pathlib.PosixPath []
  steps_per_log: 50
machine: !!python/object:nerfstudio.configs.base_config.MachineConfig
  device_type: cpu
  dist_url: auto
  machine_rank: 0
  num_devices: 1
  num_machines: 1
  seed: 42
max_num_iterations: 60
method_name: crossgrad
mixed_precision: false
optimizers:
  bilateral_grid:
    optimizer: !!python/object:splatbase.host.optimizers.FusedAdamConfig
      _target: &id001 !!python/name:torch.optim.adam.Adam ''
      betas: &id002 !!python/tuple
      - 0.85
      - 0.995
      eps: 1.0e-15
      lr: 0.002
      max_norm: null
      weight_decay: 0
    scheduler: !!python/object:splatbase.host.optimizers.DecayConfig
      _target: &id003 !!python/name:splatbase.host.optimizers.Decay ''
      lr_final: 0.0001
      lr_pre_warmup: 0
      max_steps: 60
      ramp: cosine
      warmup_steps: 2
  camera_opt:
    optimizer: !!python/object:splatbase.host.optimizers.FusedAdamConfig
      _target: *id001
      betas: *id002
      eps: 1.0e-15
      lr: 0.0001
      max_norm: null
      weight_decay: 0
    scheduler: !!python/object:splatbase.host.optimizers.DecayConfig
      _target: *id003
      lr_final: 5.0e-07
      lr_pre_warmup: 0
      max_steps: 60
      ramp: cosine
      warmup_steps: 2
  features_dc:
    optimizer: !!python/object:splatbase.host.optimizers.FusedAdamConfig
      _target: *id001
      betas: *id002
      eps: 1.0e-15
      lr: 0.007
      max_norm: null
      weight_decay: 0
    scheduler: null
  features_rest:
    optimizer: !!python/object:splatbase.host.optimizers.FusedAdamConfig
      _target: *id001
      betas: *id002
      eps: 1.0e-15
      lr: 0.0006
      max_norm: null
      weight_decay: 0
    scheduler: null
  means:
    optimizer: !!python/object:splatbase.host.optimizers.FusedAdamConfig
      _target: *id001
      betas: *id002
      eps: 1.0e-15
      lr: 0.0004074873626232147
      max_norm: null
      weight_decay: 0
    scheduler: !!python/object:splatbase.host.optimizers.DecayConfig
      _target: *id003
      lr_final: 4.0748736262321476e-06
      lr_pre_warmup: 1.0e-08
      max_steps: 60
      ramp: cosine
      warmup_steps: 0
  opacities:
    optimizer: !!python/object:splatbase.host.optimizers.FusedAdamConfig
      _target: *id001
      betas: *id002
      eps: 1.0e-15
      lr: 0.05
      max_norm: null
      weight_decay: 0
    scheduler: null
  quats:
    optimizer: !!python/object:splatbase.host.optimizers.FusedAdamConfig
      _target: *id001
      betas: *id002
      eps: 1.0e-15
      lr: 0.01
      max_norm: null
      weight_decay: 0
    scheduler: null
  scales:
    optimizer: !!python/object:splatbase.host.optimizers.FusedAdamConfig
      _target: *id001
      betas: *id002
      eps: 1.0e-15
      lr: 0.025
      max_norm: null
      weight_decay: 0
    scheduler: null
output_dir: !!python/object/apply:pathlib.PosixPath []
pipeline: !!python/object:crossgrad_ns.pipeline.CrossGradPipelineConfig
  _target: !!python/name:crossgrad_ns.pipeline.CrossGradPipeline ''
  datamanager: !!python/object:crossgrad_ns.datamanager.CrossGradDatamanagerConfig
    _target: !!python/name:crossgrad_ns.datamanager.CrossGradDatamanager ''
    cache_images: gpu
    cache_images_type: uint8
    camera_res_scale_factor: 1.0
    data: *id004
    dataparser: !!python/object:splatbase.host.datamanager.RecogniseFolder
      _target: !!python/name:nerfstudio.data.dataparsers.base_dataparser.DataParser ''
      data: !!python/object/apply:pathlib.PosixPath []
      downscale_factor: null
    depth_folder: null
    eval_image_indices: !!python/tuple
    - 0
    eval_num_images_to_sample_from: -1
    eval_num_times_to_repeat_images: -1
    far_pattern: '*aerial*'
    fps_reset_every: 100
    grouping: auto
    held_out_photos: !!python/tuple []
    hold_out_every: null
    image_cache_gb: 4.0
    images_on_gpu: false
    masks_on_gpu: false
    max_photo_size: 1600
    max_thread_workers: null
    pairing: balanced
    record: !!python/object/apply:pathlib.PosixPath
    - runs
    - crossgrad
    - stopped
    - capture.json
    seed: 42
    seeding: points
    train_cameras_sampling_seed: 42
    train_cameras_sampling_strategy: random
    train_photos: !!python/tuple []
    train_views: null
  model: !!python/object:crossgrad_ns.model.CrossGradModelConfig
    _target: !!python/name:crossgrad_ns.model.CrossGradModel ''
    background_color: random
    camera_optimizer: !!python/object:nerfstudio.cameras.camera_optimizers.CameraOptimizerConfig
      _target: !!python/name:nerfstudio.cameras.camera_optimizers.CameraOptimizer ''
      mode: 'off'
      optimizer: null
      rot_l2_penalty: 0.001
      scheduler: null
      trans_l2_penalty: 0.01
    collider_params:
      far_plane: 6.0
      near_plane: 2.0
    color_corrected_metrics: false
    compensate_exposure: true
    cull_alpha_thresh: 0.02
    cull_scale_thresh: 4.074873626232147
    cull_screen_size: 0.15
    densify_by_group: true
    densify_by_pixels: true
    densify_grad_thresh: 0.0007
    densify_size_thresh: 0.004074873626232147
    enable_collider: true
    eval_num_rays_per_chunk: 4096
    grid_shape: !!python/tuple
    - 16
    - 16
    - 8
    loss_coefficients:
      rgb_loss_coarse: 1.0
      rgb_loss_fine: 1.0
    lpips_net: none
    max_gauss_ratio: 10.0
    max_gaussians: 150
    n_split_samples: 2
    near_plane: 0.01
    num_downscales: 1
    num_random: 50000
    opacity_decay: 0.6
    output_depth_during_training: false
    prompt: null
    random_init: false
    random_scale: null
    rasterize_mode: classic
    reconciler: project
    refine_every: 10
    reset_alpha_every: 0
    resolution_schedule: 3
    sh_degree: 1
    sh_degree_interval: 9
    split_lengthwise: true
    split_screen_size: 0.05
    ssim_lambda: 0.12
    stop_screen_size_at: 0
    stop_split_at: 36
    stride_unit: 0.004074873626232147
    use_absgrad: true
    use_bilateral_grid: false
    use_scale_regularization: false
    warmup_length: 2
  steps_per_variance: 300
project_name: nerfstudio-project
prompt: null
relative_model_dir: !!python/object/apply:pathlib.PosixPath
- nerfstudio_models
save_only_latest_checkpoint: true
saved_in: !!python/object/apply:pathlib.PosixPath
- /
- example
- runs
- crossgrad
- stopped
start_paused: false
steps_per_eval_all_images: 60
steps_per_eval_batch: 0
steps_per_eval_image: 100
steps_per_save: 2000
timestamp: stopped
use_grad_scaler: false
viewer: !!python/object:nerfstudio.configs.base_config.ViewerConfig
  camera_frustum_scale: 0.1
  default_composite_depth: true
  image_format: jpeg
  jpeg_quality: 75
  make_share_url: false
  max_num_display_images: 512
  num_rays_per_chunk: 32768
  quit_on_train_completion: true
  relative_log_filename: viewer_log_filename.txt
  websocket_host: 127.0.0.1
  websocket_port: null
  websocket_port_default: 7007
vis: none
