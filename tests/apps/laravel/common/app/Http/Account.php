<?php

namespace App\Http;

use Illuminate\Http\Request;
use Illuminate\Support\Facades\Auth;

final class Account
{
    public function token()
    {
        return ['token' => csrf_token()];
    }

    public function logIn(Request $request)
    {
        if (!Auth::attempt($request->only('name', 'password'))) {
            return redirect('/login');
        }
        $request->session()->regenerate();
        return redirect('/notes');
    }

    public function notes()
    {
        return ['user' => MembersOnly::$current->name, 'notes' => MembersOnly::$current->notes()->pluck('text')];
    }

    public function addNote(Request $request)
    {
        MembersOnly::$current->notes()->create(['text' => $request->input('text')]);
        return redirect('/notes', 303);
    }

    public function upload(Request $request)
    {
        $file = $request->file('file');
        $answer = ['name' => $file->getClientOriginalName(), 'size' => $file->getSize()];
        $file->move(storage_path('uploads'), MembersOnly::$current->name);
        return $answer;
    }

    public function download()
    {
        return response()->download(storage_path('uploads/' . MembersOnly::$current->name));
    }

    public function stream()
    {
        return response()->stream(function () {
            foreach (MembersOnly::$current->notes as $note) {
                echo MembersOnly::$current->name, ": $note->text\n";
                flush();
            }
        });
    }
}
