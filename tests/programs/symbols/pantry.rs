// The legacy symbol of this method holds "..cold..part..", which looks like a compiler's suffixes.
mod cold {
    pub mod part {
        pub struct Shelf(pub Vec<u8>);

        impl Default for Shelf {
            #[inline(never)]
            fn default() -> Self {
                Shelf(crate::opaque(Vec::with_capacity(4004)))
            }
        }
    }
}

fn main() {
    crate::opaque(cold::part::Shelf::default().0);
}

// Hides a value from the optimiser. Debian 12's Rust has no black_box.
#[inline(always)]
fn opaque<T>(value: T) -> T {
    let value = std::mem::ManuallyDrop::new(value);
    unsafe { std::ptr::read_volatile(&*value) }
}
