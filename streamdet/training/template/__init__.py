"""The recipe for classes with too few examples to hold out: each example is a template."""

from streamdet.training.template.recipe import train_templates

__all__ = ["train_templates"]
