"""The referee holds tickweave to the six rules of trust. docs/referee.md describes it.

It shares no code with the product or its simulator, and uses only public names.
"""
