// The tests build this with each mangling, and find the allocation by its size.
mod shelf {
    #[inline(never)]
    pub fn fill(size: usize) -> Vec<u8> {
        std::hint::black_box(Vec::with_capacity(size)) // line: fill
    }
}

fn main() {
    let shelf = shelf::fill(std::hint::black_box(3003)); // line: main
    std::hint::black_box(shelf);
}
