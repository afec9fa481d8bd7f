Collections:
- Name: Fast recipe
  README: docs/training.md
Models:
- Name: fast_aircraft
  In Collection: Fast recipe
  Config: configs/fast/aircraft.py
  Weights: projects/sar_aircraft/shipped/aircraft.pth
- Name: fast_compact
  In Collection: Fast recipe
  Config: configs/fast/compact.py
- Name: fast_faster_rcnn_r50
  In Collection: Fast recipe
  Config: configs/fast/faster_rcnn_r50.py
- Name: fast_fcos_r50
  In Collection: Fast recipe
  Config: configs/fast/fcos_r50.py
- Name: fast_few_labels
  In Collection: Fast recipe
  Config: configs/fast/few_labels.py
- Name: fast_improved_yolov5_n
  In Collection: Fast recipe
  Config: configs/fast/improved_yolov5_n.py
- Name: fast_improved_yolov5_s
  In Collection: Fast recipe
  Config: configs/fast/improved_yolov5_s.py
- Name: fast_optical
  In Collection: Fast recipe
  Config: configs/fast/optical.py
- Name: fast_pasted_aircraft
  In Collection: Fast recipe
  Config: configs/fast/pasted_aircraft.py
- Name: fast_resnet18
  In Collection: Fast recipe
  Config: configs/fast/resnet18.py
- Name: fast_retinanet_r50
  In Collection: Fast recipe
  Config: configs/fast/retinanet_r50.py
- Name: fast_rtmdet_tiny
  In Collection: Fast recipe
  Config: configs/fast/rtmdet_tiny.py
- Name: fast_ship
  In Collection: Fast recipe
  Config: configs/fast/ship.py
  Weights: projects/sar_aircraft/shipped/ship.pth
- Name: fast_ship_finish
  In Collection: Fast recipe
  Config: configs/fast/ship_finish.py
- Name: fast_ssd300_vgg16
  In Collection: Fast recipe
  Config: configs/fast/ssd300_vgg16.py
- Name: fast_yolov3_d53
  In Collection: Fast recipe
  Config: configs/fast/yolov3_d53.py
- Name: fast_yolov5_s
  In Collection: Fast recipe
  Config: configs/fast/yolov5_s.py
- Name: fast_yolov8_n
  In Collection: Fast recipe
  Config: configs/fast/yolov8_n.py
- Name: fast_dinov2_s
  In Collection: Fast recipe
  Config: configs/fast/dinov2_s.py
- Name: fast_swin_t
  In Collection: Fast recipe
  Config: configs/fast/swin_t.py
- Name: fast_tood_r50
  In Collection: Fast recipe
  Config: configs/fast/tood_r50.py
