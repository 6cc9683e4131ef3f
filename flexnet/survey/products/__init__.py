"""What is made from classified points."""
