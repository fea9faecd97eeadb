"""What inpainting and denoising are made of. Arrays here are `(rows, frames, channels, columns)`."""
