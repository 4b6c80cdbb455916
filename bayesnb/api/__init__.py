"""What joins the layers below: ``compare``, ``assess``, ``load`` and the demo."""
