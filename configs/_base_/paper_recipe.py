_base_ = ["datasets/mosaic.py", "schedules/paper.py", "default_runtime.py"]
