"""An export behind HTTP. It needs the extra `serve`."""
