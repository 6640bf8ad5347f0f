import torch
def pool_layers(images, maps, pooled):
    return torch.cat([m.mean((2,3)) for m in maps[3::3]]+[pooled],1)
