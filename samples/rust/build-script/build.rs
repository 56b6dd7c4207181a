fn main() {
    tine::embed("src/signal.tn");
}
