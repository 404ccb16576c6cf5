"""Named data: presets, X-ray collections, images and AIF360."""
