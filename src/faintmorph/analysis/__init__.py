"""What `report` computes."""
