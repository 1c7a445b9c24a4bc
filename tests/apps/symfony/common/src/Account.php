<?php

namespace App;

use Symfony\Component\HttpFoundation\{BinaryFileResponse, JsonResponse, RedirectResponse, Request, Response, StreamedResponse};
use Symfony\Component\HttpKernel\Attribute\AsController;
use Symfony\Component\HttpKernel\Exception\HttpException;
use Symfony\Component\Routing\Attribute\Route;
use Symfony\Component\Security\Core\Authentication\Token\Storage\TokenStorageInterface;
use Symfony\Component\Security\Csrf\{CsrfToken, CsrfTokenManagerInterface};

#[AsController]
final class Account
{
    /** Set once and never cleared, on purpose: a resident worker would hand it to the next visitor. */
    public static ?string $current = null;

    public function __construct(
        private TokenStorageInterface $logins,
        private CsrfTokenManagerInterface $tokens,
        private string $directory,
    ) {
    }

    #[Route('/login')]
    public function token(): Response
    {
        return new JsonResponse(['token' => $this->tokens->getToken('authenticate')->getValue()]);
    }

    #[Route('/notes', methods: ['GET'])]
    public function notes(Database $database): Response
    {
        return new JsonResponse(['user' => $this->member(), 'notes' => $this->texts($database)]);
    }

    #[Route('/notes', methods: ['POST'])]
    public function addNote(Request $request, Database $database): Response
    {
        $this->checkToken($request);
        $sql = 'INSERT INTO notes (user_id, text) SELECT id, ? FROM users WHERE name = ?';
        $database->query($sql, $request->request->get('text'), $this->member());
        return new RedirectResponse($request->getUri(), 303);
    }

    #[Route('/upload')]
    public function upload(Request $request): Response
    {
        $this->checkToken($request);
        $file = $request->files->get('file');
        $answer = new JsonResponse(['name' => $file->getClientOriginalName(), 'size' => $file->getSize()]);
        $file->move("$this->directory/var/uploads", $this->member());
        return $answer;
    }

    #[Route('/download')]
    public function download(): Response
    {
        return new BinaryFileResponse("$this->directory/var/uploads/" . $this->member());
    }

    #[Route('/stream')]
    public function stream(Database $database): Response
    {
        $this->member();
        return new StreamedResponse(function () use ($database) {
            foreach ($this->texts($database) as $text) {
                echo $this->member(), ": $text\n";
                flush();
            }
        });
    }

    private function member(): string
    {
        self::$current ??= $this->logins->getToken()?->getUser()?->getUserIdentifier();
        return self::$current ?? throw new HttpException(401);
    }

    private function checkToken(Request $request): void
    {
        if (!$this->tokens->isTokenValid(new CsrfToken('authenticate', $request->request->get('_token')))) {
            throw new HttpException(419);
        }
    }

    private function texts(Database $database): array
    {
        $sql = 'SELECT text FROM notes JOIN users ON users.id = user_id WHERE name = ? ORDER BY notes.id';
        return array_column($database->query($sql, $this->member()), 'text');
    }
}
