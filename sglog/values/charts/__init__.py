"""Charts that are drawn with Pillow, on a media lane. matplotlib is not safe to use there."""
