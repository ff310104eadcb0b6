"""Work made of many fits, and the generated data that some of it runs on."""
