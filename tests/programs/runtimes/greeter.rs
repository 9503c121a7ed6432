// Leaks nothing, or with an argument the line that it reads.
fn main() {
    println!("hello");
    let mut line = String::new();
    std::io::stdin().read_line(&mut line).unwrap();
    std::thread::spawn(|| println!("{:?}", std::thread::current().id())).join().unwrap();
    std::hint::black_box(std::thread::current());
    if std::env::args().count() > 1 {
        std::thread::spawn(|| std::mem::forget(std::hint::black_box(vec![1u8; 1000]))).join().unwrap();
        std::mem::forget(line);
    }
}
