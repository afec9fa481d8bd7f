_base_ = "../baselines/yolov5_s.py"
