# mmyolo's own model and recipe, with its plain NMS. `train` fits them to --data.
_base_ = "mmyolo::yolov5/yolov5_s-v61_syncbn_fast_8xb16-300e_coco.py"

model = dict(backbone=dict(input_channels=3))  # Naming it lets the fast recipe make it grey.
