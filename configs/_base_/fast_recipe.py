_base_ = ["datasets/crops.py", "schedules/fast.py", "default_runtime.py"]
