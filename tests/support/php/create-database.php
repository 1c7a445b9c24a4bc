<?php
// Creates the database of a test application, in the working directory.

$database = new PDO('sqlite:database.sqlite');
$database->exec('PRAGMA synchronous = OFF;
    CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, password TEXT, remember_token TEXT);
    CREATE TABLE notes (id INTEGER PRIMARY KEY, user_id INTEGER, text TEXT);
    CREATE TABLE books (id INTEGER PRIMARY KEY, title TEXT, year INTEGER);
    CREATE TABLE reviews (id INTEGER PRIMARY KEY, book_id INTEGER, stars INTEGER, text TEXT,
        created_at TEXT, updated_at TEXT);
    CREATE TABLE jobs (id INTEGER PRIMARY KEY, queue TEXT, payload TEXT, attempts INTEGER,
        reserved_at INTEGER, available_at INTEGER, created_at INTEGER)');
foreach (['alice', 'bob'] as $name) {
    $hash = password_hash("$name-secret", PASSWORD_BCRYPT, ['cost' => 4]);
    $database->prepare('INSERT INTO users (name, password) VALUES (?, ?)')->execute([$name, $hash]);
}
foreach (range(1981, 2020) as $year) {
    $database->exec("INSERT INTO books (title, year) VALUES ('Yearbook $year', $year)");
}
$database->exec("INSERT INTO reviews SELECT id, id, 1 + id % 5, 'What I thought of ' || title,
    year || '-03-01 09:30:00', year || '-04-01 17:45:00' FROM books");
