apiVersion: widgets.example.com/v1
kind: Widget
metadata:
  name: tile
spec:
  size: 3x4
  color: blue
