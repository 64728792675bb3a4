"""A custom encoder for the evacuation task: 1D convolutions around a 360-degree scan."""

from gymnasium import spaces
from torch import Tensor, nn

VALUES_PER_RAY = 3  # the distances to a wall, a danger and an exit


class RayEncoder(nn.Module):
    def __init__(self, observation_space: spaces.Box) -> None:
        super().__init__()
        self.ray_count = observation_space.shape[0] // VALUES_PER_RAY
        self.convolutions = nn.Sequential(
            nn.Conv1d(VALUES_PER_RAY, 8, kernel_size=3, padding=1, padding_mode="circular"),
            nn.ReLU(),
            nn.Flatten(),
        )

    def forward(self, observations: Tensor) -> Tensor:
        """Maps [batch, rays x 3] to [batch, features]. Wayout infers the number of features."""
        rays = observations.reshape(-1, self.ray_count, VALUES_PER_RAY)
        return self.convolutions(rays.transpose(1, 2))
