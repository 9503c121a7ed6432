"""Numbers, texts and hashes (format.md, section 1)."""
import xxhash

U32 = 1 << 32
TIME = 1 << 63
U64 = 1 << 64
MAX_TEXT = 65535


class Broken(Exception):
    """The bytes break a rule of format.md, section 7."""

    def __init__(self, rule: str) -> None:
        super().__init__(rule)
        self.rule = rule


def require(condition: bool, rule: str) -> None:
    if not condition:
        raise Broken(rule)


def hash64(data: bytes, seed: int = 0) -> int:
    return int(xxhash.xxh3_64_intdigest(data, seed))


def signed(number: int) -> int:
    """The value of an svar, given the uvar that holds it."""
    return -(number + 1) // 2 if number % 2 else number // 2


class Cursor:
    """Reads values in turn. Anything malformed, missing or out of range breaks the given rule."""

    def __init__(self, data: bytes, rule: str = "payload.syntax") -> None:
        self.data = data
        self.rule = rule
        self.position = 0

    def left(self) -> int:
        return len(self.data) - self.position

    def require(self, condition: bool) -> None:
        require(condition, self.rule)

    def finish(self) -> None:
        self.require(self.left() == 0)

    def take(self, size: int) -> bytes:
        self.require(size <= self.left())
        self.position += size
        return self.data[self.position - size : self.position]

    def u8(self) -> int:
        return self.take(1)[0]

    def uvar(self, below: int = U64) -> int:
        number = 0
        for shift in range(0, 64, 7):
            byte = self.u8()
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                self.require((byte != 0 or shift == 0) and number < below)
                return number
        raise Broken(self.rule)

    def svar(self) -> int:
        return signed(self.uvar())

    def blob(self, longest: int = U64) -> bytes:
        return self.take(self.uvar(longest + 1))

    def text(self) -> bytes:
        text = self.blob(MAX_TEXT)
        self.require(0 not in text)
        return text
