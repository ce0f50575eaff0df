"""Read and write users' files: documents, labels, taxonomies and answers."""
