// Leaks nothing, or with an argument the line that it reads.
fn main() {
    println!("hello");
    let mut line = String::new();
    std::io::stdin().read_line(&mut line).unwrap();
    std::thread::spawn(|| println!("{:?}", std::thread::current().id())).join().unwrap();
    crate::opaque(std::thread::current());
    if std::env::args().count() > 1 {
        std::thread::spawn(|| std::mem::forget(crate::opaque(vec![1u8; 1000]))).join().unwrap();
        std::mem::forget(line);
    }
}

// Hides a value from the optimiser. Debian 12's Rust has no black_box.
#[inline(always)]
fn opaque<T>(value: T) -> T {
    let value = std::mem::ManuallyDrop::new(value);
    unsafe { std::ptr::read_volatile(&*value) }
}
