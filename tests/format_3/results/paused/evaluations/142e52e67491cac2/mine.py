import bench


@bench.metric("Brightness", better="higher")
def brightness(images):
    return images.float().mean()
