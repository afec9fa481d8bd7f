Collections:
- Name: Rotated detectors
  README: docs/rotated.md
Models:
- Name: rotated_compact
  In Collection: Rotated detectors
  Config: configs/rotated/compact.py
- Name: rotated_ship
  In Collection: Rotated detectors
  Config: configs/rotated/ship.py
  Weights: projects/sar_aircraft/shipped/ship-rotated.pth
- Name: rotated_plain
  In Collection: Rotated detectors
  Config: configs/rotated/plain.py
- Name: rotated_r3det
  In Collection: Rotated detectors
  Config: configs/rotated/r3det.py
- Name: rotated_switches_bifpn
  In Collection: Rotated detectors
  Config: configs/rotated/switches/bifpn.py
- Name: rotated_switches_deformable
  In Collection: Rotated detectors
  Config: configs/rotated/switches/deformable.py
- Name: rotated_switches_iou_smooth_l1
  In Collection: Rotated detectors
  Config: configs/rotated/switches/iou_smooth_l1.py
- Name: rotated_switches_prob_iou
  In Collection: Rotated detectors
  Config: configs/rotated/switches/prob_iou.py
- Name: rotated_switches_r3det_anchors_only
  In Collection: Rotated detectors
  Config: configs/rotated/switches/r3det_anchors_only.py
- Name: rotated_switches_r3det_cascade
  In Collection: Rotated detectors
  Config: configs/rotated/switches/r3det_cascade.py
- Name: rotated_switches_rotation
  In Collection: Rotated detectors
  Config: configs/rotated/switches/rotation.py
- Name: rotated_switches_small_match
  In Collection: Rotated detectors
  Config: configs/rotated/switches/small_match.py
- Name: rotated_switches_small_oversampling
  In Collection: Rotated detectors
  Config: configs/rotated/switches/small_oversampling.py
- Name: rotated_switches_small_weight
  In Collection: Rotated detectors
  Config: configs/rotated/switches/small_weight.py
