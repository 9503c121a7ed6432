// The tests build this with each mangling, and find the allocation by its size.
mod shelf {
    #[inline(never)]
    pub fn fill(size: usize) -> Vec<u8> {
        crate::opaque(Vec::with_capacity(size)) // line: fill
    }
}

fn main() {
    let shelf = shelf::fill(crate::opaque(3003)); // line: main
    crate::opaque(shelf);
}

// Hides a value from the optimiser. Debian 12's Rust has no black_box.
#[inline(always)]
fn opaque<T>(value: T) -> T {
    let value = std::mem::ManuallyDrop::new(value);
    unsafe { std::ptr::read_volatile(&*value) }
}
