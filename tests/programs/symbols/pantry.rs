// The legacy symbol of this method holds "..cold..part..", which looks like a compiler's suffixes.
mod cold {
    pub mod part {
        pub struct Shelf(pub Vec<u8>);

        impl Default for Shelf {
            #[inline(never)]
            fn default() -> Self {
                Shelf(std::hint::black_box(Vec::with_capacity(4004)))
            }
        }
    }
}

fn main() {
    std::hint::black_box(cold::part::Shelf::default().0);
}
