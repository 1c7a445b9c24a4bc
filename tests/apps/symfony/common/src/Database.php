<?php

namespace App;

final class Database
{
    private \PDO $connection;

    public function __construct(string $directory)
    {
        $this->connection = new \PDO("sqlite:$directory/database.sqlite");
    }

    public function query(string $sql, ...$values): array
    {
        $statement = $this->connection->prepare($sql);
        $statement->execute($values);
        return $statement->fetchAll(\PDO::FETCH_ASSOC);
    }
}
