"""A conversation's pictures, and the conversation rewritten around other ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from vald_agent.graph.request import Shown
from vald_agent.images.picture import Picture
from vald_agent.integrations.blocks import Block, Media, find_media, map_media
from vald_agent.integrations.reader import Reader, Reading, is_address, public_part
from vald_agent.steps import Steps

REMOVED = "[A picture or attachment was removed here, because it could not be trusted.]"


@dataclass(frozen=True)
class Attachment:
    media: Media
    name: str
    new: bool
    """Whether it arrived after the model last spoke."""


@dataclass
class Transcript:
    messages: Sequence[BaseMessage]
    attachments: list[Attachment] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)

    def __post_init__(self) -> None:
        spoken = [at for at, message in enumerate(self.messages) if isinstance(message, AIMessage)]
        # Not counted, because an agent's system prompt is not among its thread's messages.
        system = int(any(isinstance(message, SystemMessage) for message in self.messages[:1]))
        for at, message in enumerate(self.messages):
            place = "the system message" if at < system else f"message {at + 1 - system}"
            for number, media in enumerate(find_media(_content(message)), start=1):
                noun = "Picture" if media.kind == "image" else "Attachment"
                address = f" ({public_part(media.payload)})" if is_address(media.payload) else ""
                name = f"{noun} {number} of {place}{address}"
                self.attachments.append(Attachment(media, name, not spoken or at > spoken[-1]))

    def read(self, reader: Reader) -> Steps[None]:
        for attachment in self.attachments:
            reading = yield from reader.read(attachment.media, attachment.name, new=attachment.new)
            self.readings.append(reading)

    @property
    def pictures(self) -> list[tuple[Picture, Attachment]]:
        pairs = zip(self.readings, self.attachments, strict=True)
        return [(p, held) for found, held in pairs if isinstance(found, list) for p in found]

    @property
    def opaque(self) -> list[Attachment]:
        pairs = zip(self.readings, self.attachments, strict=True)
        return [attachment for reading, attachment in pairs if reading == "opaque"]

    @property
    def question(self) -> str:
        asked = (m.text for m in reversed(self.messages) if isinstance(m, HumanMessage))
        return next((str(text) for text in asked if text.strip()), "")

    def showing(
        self, shown: Shown, url_of: Callable[[Picture], str], *, keep_opaque: bool
    ) -> list[BaseMessage]:
        readings, pictures = iter(self.readings), iter(shown)

        def rewrite(media: Media) -> list[Block]:
            reading = next(readings)
            if isinstance(reading, list):
                chosen = [next(pictures) for _ in reading]
                return [media.holding(url_of(p)) if p else _removed() for p in chosen] or [
                    _removed()
                ]
            return [media.block if reading == "harmless" or keep_opaque else _removed()]

        return [with_content(m, map_media(_content(m), rewrite)) for m in self.messages]


def with_content(message: BaseMessage, content: object) -> BaseMessage:
    return (
        message if content is message.content else message.model_copy(update={"content": content})
    )


def _content(message: BaseMessage) -> object:
    # OpenAI's computer tool returns its screenshot as the message's whole text.
    screenshot = message.additional_kwargs.get("type") == "computer_call_output"
    if screenshot and isinstance(message.content, str):
        return [{"type": "input_image", "image_url": message.content}]
    return message.content


def _removed() -> Block:
    return {"type": "text", "text": REMOVED}
