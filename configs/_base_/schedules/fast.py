# An epoch of crops shows each object about eight times.
train_cfg = dict(type="BudgetTrainLoop", max_epochs=60, val_interval=20, minutes=None)
amp = "auto"  # On a GPU, and on a CPU with bfloat16 instructions.
optim_wrapper = dict(
    type="OptimWrapper",
    constructor="GroupedOptimizerConstructor",
    optimizer=dict(type="ConvMuon", lr=0.012, betas=(0.9, 0.99), weight_decay=0.1),
    paramwise_cfg=dict(gate_lr_mult=0.08),  # At the kernels' rate, attention gates saturate.
)
default_hooks = dict(
    param_scheduler=dict(type="ScheduleHook", warmup_epochs=0.3, hold=0.2, final_factor=0.01),
    ema=dict(type="EMAHook", ema_type="FusedEMA", momentum=0.003, gamma=300),
    mining=dict(type="HardNegativeMiningHook"),
    screen=dict(type="ScreenHook"),
    logger=dict(type="LoggerHook", interval=100, ignore_last=False),
    ignore_regions=dict(type="IgnoreRegionsHook"),
    channels_last=dict(type="ChannelsLastHook"),
    checkpoint=dict(type="AtomicCheckpointHook", interval=1),
)
