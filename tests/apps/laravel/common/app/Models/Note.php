<?php

namespace App\Models;

final class Note extends \Illuminate\Database\Eloquent\Model
{
    public $timestamps = false;
    protected $fillable = ['text'];
}
