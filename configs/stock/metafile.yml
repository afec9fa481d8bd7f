Collections:
- Name: Stock detectors
  README: docs/training.md
Models:
- Name: stock_fcos_r50
  In Collection: Stock detectors
  Config: configs/stock/fcos_r50.py
- Name: stock_rtmdet_tiny
  In Collection: Stock detectors
  Config: configs/stock/rtmdet_tiny.py
- Name: stock_yolov8_n
  In Collection: Stock detectors
  Config: configs/stock/yolov8_n.py
- Name: stock_yolov5_s
  In Collection: Stock detectors
  Config: configs/stock/yolov5_s.py
- Name: stock_tood_r50
  In Collection: Stock detectors
  Config: configs/stock/tood_r50.py
