"""What imitates meadow-integration."""
