"""What the tasks that read words share: embeddings, pretrained vectors, and scores by label."""
