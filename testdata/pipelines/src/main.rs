//! A program with hot, cold and unreached code, and tests that reach some of it.

#[inline(never)]
fn steps(mut number: u64) -> u64 {
    let mut count = 0;
    while number != 1 {
        number = if number % 2 == 0 { number / 2 } else { 3 * number + 1 };
        count += 1;
    }
    count
}

#[inline(never)]
fn never(number: u64) {
    println!("{number} takes long");
}

fn main() {
    let mut sum = 0;
    for number in 1..std::hint::black_box(10_000) {
        match steps(number) {
            1000.. => never(number),
            count => sum += count,
        }
    }
    println!("sum {sum}");
}

#[test]
fn one_takes_no_step() {
    assert_eq!(steps(1), 0);
}

#[test]
fn six_takes_eight() {
    assert_eq!(steps(6), 8);
}

#[test]
fn twenty_seven_takes_long() {
    assert_eq!(steps(27), 111);
}
