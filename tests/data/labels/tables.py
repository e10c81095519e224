"""One class table in many forms."""

ID_TABLES = [
    "Pixel Value, Class\n0, dry land\n1, café",
    "\ufeffPIXEL VALUE;CLASS\r\n0;dry land\r\n1;café\r\n;\r\n",
    "My classes\n\nname\tid\tnotes\ndry land\t0\tflat, brown\ncafé\t1.0\t\n",
    'Classes, version 2\n"class_id","class_name"\n"0","dry land"\n"1","café"\n',
    "#id,name\n0E+00,dry land\n# remark, with a comma\n1E+00,café\n",
    "class,name\n0,dry land\n1,café\n",
    "0,dry land\n1,café\n",
    "0: dry land\n1: café\n",
    "0 dry land\n1 café\n",
    "# the classes\n dry land \n\ncafé\n",
    "Class names\ndry land\ncafé\n",
    "Classes of the survey\n\nname\ndry land\ncafé\n",
    "__ignore__\ndry land\ncafé\n",
    "dry land, café",
    "Label\ndry land\ncafé\n",
    "\ufeffCLASS_NAME\r\ndry land\r\ncafé\r\n",
    "Categories\ndry land\ncafé\n",
    "Legend\n\nTitle (English)\ndry land\ncafé\n",
    "Pixel Value\ndry land\ncafé\n",
]
COLOR_TABLES = [
    "name, r, g, b\ndry land, 10, 20, 30\ncafé, 255, 0, 0\n",
    "Legend;;;\nRed;Green;Blue;Label\n10;20;30;dry land\n255;0;0;café\n",
    "class,color\ndry land,#0A141E\ncafé,#ff0000\n",
    'id,name,rgb\n0,dry land,"(10, 20, 30)"\n1,café,"(255, 0, 0)"\n',
    "dry land,10,20,30\ncafé,255,0,0\n",
    "10 20 30\tdry land\n255 0 0\t\tcafé\n",
    "# label:color_rgb:parts:actions\ndry land:10,20,30::\ncafé:255,0,0::\n",
]
METADATA = [
    ("data.yaml", "path: x\nnames:\n  1: café\n  0: dry land\n"),
    ("data.yaml", "\ufeffnc: 2\r\nnames: ['dry land', 'café']\r\n"),
    ("dataset.yml", "# Survey\n\nnames:\n- dry land\n- café\n"),
    ("dataset.json", '{"labels": {"dry land": 0, "café": 1}, "file_ending": ".png"}'),
    ("dataset.json", '{"labels": {"0": "dry land", "1": "café"}}'),
    ("dataset.json", '{"labels": {"café": "1", "dry land": "0"}}'),
    ("dataset_meta.json", '{"labels": ["dry land", "café"]}'),
    ("dataset_meta.json", '{"label_map": {"0": "dry land", "1": "café"}, "segmentation_colors": []}'),
    ("id2label.json", '{"0": "dry land", "1": "café"}'),
]
