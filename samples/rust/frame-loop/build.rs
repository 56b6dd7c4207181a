fn main() {
    tine::Embedding::new("src/life.tn").size("steps", 2).write();
}
