"""A link: one move of a path, through a head or an MLP."""

from dataclasses import dataclass

from maslov.model.source import Source


@dataclass(frozen=True)
class Link:
    """A head's move from one position to another, or an MLP at one position.

    Between its links, a path rides the residual stream and stays at its position.

    Attributes:
        name: The name of the head or the MLP, such as "L3.H2" or "L3.mlp".
        layer: Counted from 0.
        head: Which head of the layer it is, counted from 0. None for an MLP.
        source: The position that it reads, as a place in the prompt's ids. For a head, that is the key.
        target: The position at which it writes. For a head, that is the query. For an MLP, it equals `source`.
    """

    name: str
    layer: int
    head: int | None
    source: int
    target: int

    @classmethod
    def of(cls, layer: int, head: int | None, source: int, target: int) -> "Link":
        """Make a link, and give it its name.

        Args:
            layer: Counted from 0.
            head: Which head of the layer it goes through, or None for the layer's MLP.
            source: The position that it reads.
            target: The position at which it writes.

        Returns:
            The link. Whether a given model has it is not checked here.

        Example:
            link = maslov.paths(model, "The capital of France is").pointer_chain.links[0]
            link.of(layer=3, head=2, source=1, target=4).name  # "L3.H2"
        """
        writer = Source("mlp", layer) if head is None else Source("head", layer, head)
        return cls(name=writer.name, layer=layer, head=head, source=source, target=target)

    @property
    def block(self) -> Source:
        """The attention block or the MLP that it goes through."""
        return Source("mlp" if self.head is None else "attn", self.layer)

    @property
    def step(self) -> int:
        """Its sublayer, counted from 0: 0 for `L0.attn`, 1 for `L0.mlp`, and so on.

        That is one less than `block.step`, which counts the embedding too. It is kept for users' scripts, and
        maslov itself uses `block`.
        """
        return self.block.step - 1


Links = tuple[Link, ...]  # a path, from the input up; it ends at the prompt's last position
