_base_ = "../improved_yolov5/improved_yolov5_s.py"
