<?php

namespace App\Models;

final class User extends \Illuminate\Foundation\Auth\User
{
    public function notes()
    {
        return $this->hasMany(Note::class);
    }
}
