"""Centers, convex hulls and Gaussian fits of point groups."""
