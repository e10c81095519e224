"""Writers of polygons: GeoJSON for maps, and COCO, LabelMe and YOLO for labelling tools."""
