fn main() {
    mpb::hosted::attach();
    //~ gated behind the `hosted` feature
}
