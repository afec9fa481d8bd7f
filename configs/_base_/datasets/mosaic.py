# The paper's input stage: mosaic 1.0, scale 0.5, flips left-right 0.5 and up-down 0.
_base_ = "aircraft.py"

# `size` also sets the sizes of Mosaic and YOLOv5RandomAffine.
model_input = dict(channels=3, size=640, scale=None, gain="scene", despeckle=0, log_scale=False)

load = [dict(type="LoadScene", resize=True), dict(type="LoadAnnotations", with_bbox=True)]
finish = [
    dict(type="mmdet.RandomFlip", prob=0.5),
    dict(type="mmdet.PackDetInputs", meta_keys=("img_id", "img_path", "ori_shape", "img_shape")),
]
train_dataloader = dict(
    batch_size=32,
    num_workers="auto",
    dataset=dict(
        type="WholeImages",
        pipeline=[
            *load,
            dict(type="Mosaic", pre_transform=load),
            dict(
                type="YOLOv5RandomAffine",
                max_rotate_degree=0,
                max_shear_degree=0,
                scaling_ratio_range=(0.5, 1.5),
            ),
            *finish,
        ],
        # The paper keeps mosaic to the end; 0.05 would drop it for the last twentieth.
        plain_finish=0.0,
        plain_pipeline=[*load, dict(type="Letterbox", square=True), *finish],
    ),
)
val_dataloader = dict(
    batch_size=1,
    num_workers="auto",
    dataset=dict(
        type="WholeImages",
        pipeline=[dict(type="LoadScene"), dict(type="Letterbox"), dict(type="mmdet.PackDetInputs")],
    ),
)
test_dataloader = val_dataloader
del load, finish
