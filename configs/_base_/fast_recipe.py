_base_ = ["datasets/crops.py", "schedules/fast.py", "default_runtime.py"]

default_hooks = dict(screen=dict(type="ScreenHook"))
