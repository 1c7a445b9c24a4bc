<?php
// Creates the database of a test application, in the working directory.

$database = new PDO('sqlite:database.sqlite');
$database->exec('PRAGMA synchronous = OFF;
    CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT, password TEXT, remember_token TEXT);
    CREATE TABLE notes (id INTEGER PRIMARY KEY, user_id INTEGER, text TEXT);
    CREATE TABLE books (id INTEGER PRIMARY KEY, title TEXT, year INTEGER)');
foreach (['alice', 'bob'] as $name) {
    $hash = password_hash("$name-secret", PASSWORD_BCRYPT, ['cost' => 4]);
    $database->prepare('INSERT INTO users (name, password) VALUES (?, ?)')->execute([$name, $hash]);
}
foreach (range(1981, 2020) as $year) {
    $database->exec("INSERT INTO books (title, year) VALUES ('Yearbook $year', $year)");
}
