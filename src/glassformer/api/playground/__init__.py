"""What the playground does with models. It is the page's own, and no promise to other programs."""
