fn main() {
    // Cargo would not notice a file that is added to the folder that `include_dir!` embeds.
    println!("cargo::rerun-if-changed=src/console/assets");
}
